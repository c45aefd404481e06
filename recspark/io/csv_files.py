"""Read CSV so that no value is changed, nulled or dropped without a word."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.csv_headers import SPACES, Header, find_header, headerless_hint, separator_for
from recspark.io.csv_quotes import Quoting, joined_rows
from recspark.io.encodings import UNDECODED, is_wide, not_decoded
from recspark.io.files import Files, named
from recspark.io.sources import Source, column, folded, lacking_in
from recspark.spark.errors import SPARK_ERRORS
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError, private

_BROKEN, _FILE = "_recspark_broken_row", "_recspark_file"
_OTHER_HEADER = re.compile("CSV header does not conform|Number of column in CSV header")
_MAX_HEADERS = 20


def read_csv(files: Files, found: Sequence[str], columns: Columns, names: Sequence[str]) -> Source:
    """Every column as text, so that `007` stays `007`. Later stages parse what they use.

    `found` lists the files, and `names` are the columns of files that have no header.
    """
    if is_wide(files) and "linesep" not in files.options:
        files = replace(files, options={"multiline": "true", **files.options})
    whole = _Csv(files, columns, names, len(found))
    # Spark cannot split a file that it reads with multiLine, so only files that need it get it.
    if "multiline" not in files.options and whole.open_line is not None:
        files = replace(files, options={"multiline": "true", **files.options})
        whole = replace(whole, files=files)
    try:
        parts = [(found, whole.rows())] if whole.header.is_plain or len(found) == 1 else []
    except SPARK_ERRORS as error:
        if not _OTHER_HEADER.search(str(error)):
            raise
        parts = []
    parts = parts or [
        (some, _Csv(files.only(some), columns, names, len(some), alike=True).rows())
        for some in whole.by_first_line()
    ]
    return Source(
        reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), (r for _, r in parts)),
        files.label,
        columns,
        from_text=True,
        incomplete=lacking_in({named(some): rows.columns for some, rows in parts}),
        hint="" if whole.header.lines or names else headerless_hint("".join(whole.first[:1])),
    )


@dataclass(frozen=True)
class _Csv:
    files: Files
    columns: Columns
    names: Sequence[str]
    count: int
    alike: bool = False
    """Whether all the files are known to start with the same line."""

    @cached_property
    def _lines(self) -> DataFrame:
        more = ["encoding", "charset", "linesep", "comment", *["multiline"] * is_wide(self.files)]
        reader = self.files.plain_reader(*more).schema("line string").options(sep="\x1f", quote="")
        return reader.csv(list(self.files.paths)).where("trim(line) != ''")

    @cached_property
    def first(self) -> list[str]:
        lines = [row.line for row in self._lines.limit(20).collect()]
        if lines and re.search(UNDECODED, lines[0]):
            raise not_decoded(self.files, lines[0])
        quote = self.files.options.get("quote", '"')
        return joined_rows(lines, quote) if quote and self.files.is_set("multiline") else lines

    @cached_property
    def _quoting(self) -> Quoting:
        quote = self.files.options.get("quote", '"')
        separator = self.header.separator.replace(r"\t", "\t")
        return Quoting(separator, quote, escape=self.files.options.get("escape") or quote)

    @cached_property
    def open_line(self) -> str | None:
        """A line that ends inside a quoted field, if there is one."""
        if not self._quoting.quote:
            return None
        found = self._lines.where(self._quoting.ends_open(F.col("line"))).first()
        return found.line if found else None

    @cached_property
    def header(self) -> Header:
        options = self.files.options
        given = options.get("sep", options.get("delimiter"))
        if self.names and self.first:
            return Header(given or separator_for(self.names, self.first[0], self.files.label), [])
        return find_header(self.first, given, self.columns)

    def by_first_line(self) -> list[list[str]]:
        """The files, in groups that start alike."""
        lines = self._lines.where("_metadata.file_block_start = 0").selectExpr(
            "_metadata.file_path AS file", "line", "monotonically_increasing_id() AS place"
        )
        firsts = lines.groupBy("file").agg(F.expr("min_by(line, place) AS line"))
        groups = firsts.groupBy("line").agg(F.collect_list("file")).take(_MAX_HEADERS + 1)
        if len(groups) > _MAX_HEADERS:
            raise InputError(
                f"{self.files.label} is files with over {_MAX_HEADERS} different first lines, such "
                f"as {private(groups[0].line[:200])} in {named(groups[0][1])}. Start each with a "
                "header."
            )
        return sorted(sorted(group[1]) for group in groups)

    def rows(self) -> DataFrame:
        """The rows of data, unless any is broken."""
        rows = self._parsed()
        cells = [field for field in rows.schema if field.name not in (_BROKEN, _FILE)]
        values = [column(field).cast("string") for field in cells]
        # Spark only counts a row's fields when the query reads all of them.
        line = F.concat_ws("", *values)
        rows = rows.where(line != "")
        ids = {folded(self.columns.user), folded(self.columns.item)}
        own = [(v, f.name) for v, f in zip(values, cells, strict=True) if folded(f.name) in ids]
        # Files that were joined end to end repeat their header.
        is_header = _all([_is_name(value, [name]) for value, name in own])
        names = [field.name for field in cells]
        other_header = _all([_is_name(value, names) for value, _ in own]) & ~is_header
        if self.files.is_set("multiline"):
            self._refuse_open_quotes(line)
        self._refuse_broken(rows, line, other_header if len(own) > 1 else F.lit(False))
        return rows.where(~is_header).drop(_BROKEN, _FILE)

    def _reader(self, **more: str) -> DataFrameReader:
        reader = self.files.reader(
            header=str(not self.names),
            escape='"',
            enforceSchema=str(self.alike or bool(self.names)),
            ignoreLeadingWhiteSpace="true",
            ignoreTrailingWhiteSpace="true",
            **({} if "delimiter" in self.files.options else {"sep": self.header.separator}),
        )
        return reader.options(mode="PERMISSIVE", columnNameOfCorruptRecord=_BROKEN, **more)

    def _parsed(self, **more: str) -> DataFrame:
        header, paths = self.header, list(self.files.paths)
        header.refuse_rows_above(self.files.label)
        spaced = header.separator == SPACES and '"' not in "".join(self.first)
        if spaced and (self.names or header.lines):
            return self._split_at_spaces(self.names or header.names)
        if self.names or not header.is_plain:
            names = self.names or [name or f"_c{i}" for i, name in enumerate(header.names)]
            schema = [T.StructField(name, T.StringType()) for name in names]
        else:
            schema = self._reader().csv(paths).schema.fields
        whole = T.StructType([*schema, T.StructField(_BROKEN, T.StringType())])
        rows = self._reader(**more).schema(whole).csv(paths, header=header.is_plain and None)
        rows = rows.withColumn(_FILE, F.col("_metadata.file_path"))
        return rows if header.is_plain else self._below_titles(rows, schema)

    def _split_at_spaces(self, names: Sequence[str]) -> DataFrame:
        cells = F.split(F.regexp_replace("line", r"^\s+|\s+$", ""), r"\s+")
        lines = self._lines.where(~F.col("line").isin(list(self.header.lines)))
        return lines.select(
            *(F.get(cells, i).alias(name) for i, name in enumerate(names)),
            *(column(field) for field in self._lines.schema.fields[1:]),
            F.when(F.size(cells) != len(names), F.col("line")).alias(_BROKEN),
            F.col("_metadata.file_path").alias(_FILE),
        )

    def _below_titles(self, rows: DataFrame, cells: Sequence[T.StructField]) -> DataFrame:
        """The rows without the titles and the header."""
        label, lines = self.files.label, self.header.lines
        if self.count > 1 and len(lines) > 1:
            raise InputError(
                f"{label} is several files, and one has {private(lines[0][:200])} above its "
                "header. Start each with its header."
            )
        values = F.to_json(F.struct(*map(column, cells)))
        first = [row[0] for row in rows.select(values).take(len(lines) + 20)]
        for number, row in enumerate(map(json.loads, first)):
            if any(name == value.strip() for name, value in row.items()):
                return rows.where(~values.isin(first[: number + 1]))
        raise InputError(
            f"{label} has {private(lines[0][:200])} above its header. Remove the titles."
        )

    def _refuse_broken(self, rows: DataFrame, line: Column, other_header: Column) -> None:
        broken, undecoded = F.col(_BROKEN), line.rlike(UNDECODED)
        wrong = rows.where(broken.isNotNull() | undecoded | other_header)
        example = wrong.select(broken, line, undecoded, _FILE).first()
        if example is None:
            return
        if example[2]:
            raise not_decoded(self.files, example[1])
        where = self.files.label + (f", in {named([example[3]])}" if self.count > 1 else "")
        if example[0] is None:
            raise InputError(
                f"{where} has a second header, with the columns in another order. Keep the parts "
                "as files of one folder, or give them one order before you join them."
            )
        raise InputError(
            f"{where}: the line {private(example[0][:200])} does not have one field for each "
            "column. Check its quotes and separators, also at its end."
        )

    def _refuse_open_quotes(self, line: Column) -> None:
        """A quote that never closes takes the later rows into its field."""
        if self.open_line is None:
            return
        quotes = F.sum(self._quoting.count(F.col("line")))
        unpaired = self._lines.groupBy("_metadata.file_path").agg((quotes % 2).alias("odd"))
        try:
            strict = self._parsed(unescapedQuoteHandling="RAISE_ERROR")
            strict.agg(F.max(F.length(line))).collect()
            sound = unpaired.where("odd = 1").isEmpty()
        except SPARK_ERRORS as error:
            if _OTHER_HEADER.search(str(error)):
                raise
            sound = False
        if not sound:
            raise InputError(
                f"{self.files.label} has a quote that is not closed, so that one field takes in "
                f"later rows. Look at the line {private(self.open_line[:200])} and those after it. "
                "Close the quote, or double one that is text."
            )


def _is_name(value: Column, names: Sequence[str]) -> Column:
    spelled = [form for name in names for form in (name.strip().lower(), name.strip(), name)]
    marked = [form for name in spelled for form in (name, f"\ufeff{name}", f'\ufeff"{name}"')]
    return F.coalesce(value.isin(list(dict.fromkeys(marked))), F.lit(False))


def _all(conditions: Sequence[Column]) -> Column:
    return reduce(lambda a, b: a & b, conditions) if conditions else F.lit(False)
