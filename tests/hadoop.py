"""HDFS and YARN on the loopback address: the real daemons, each in a JVM of its own."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from xml.etree import ElementTree

from tests import servers

# The first holds all of Hadoop's servers, to go with the client that pyspark brings.
PACKAGES = [
    "org.apache.hadoop:hadoop-client-minicluster:{version}",
    "org.bouncycastle:bcpkix-jdk18on:1.82",
]
PORTS = (
    "dfs.namenode.http-address",
    *(f"dfs.datanode.{kind}address" for kind in ("", "http.", "ipc.")),
    *(
        f"yarn.resourcemanager.{kind}address"
        for kind in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
    ),
    *(f"yarn.nodemanager.{kind}address" for kind in ("", "localizer.", "webapp.")),
)
DAEMONS = {
    "hdfs.server.namenode.NameNode": "RPC up at",
    "hdfs.server.datanode.DataNode": "successfully registered with NN",
    "yarn.server.resourcemanager.ResourceManager": "Transitioned to active",
    "yarn.server.nodemanager.NodeManager": "Registered with ResourceManager",
}


@contextmanager
def cluster(folder):
    """The environment in which Spark takes this cluster, and its HDFS as the default."""
    conf = folder / "conf"
    conf.mkdir(parents=True)
    _write_settings(conf / "core-site.xml", folder)
    (conf / "log4j2.properties").write_text(
        "rootLogger = info, out\nappender.out.type = Console\nappender.out.name = out\n"
    )
    env = servers.environment(sys.executable) | {"HADOOP_CONF_DIR": str(conf)}
    path = f"{conf}:{servers.BIN.parent}/jars/*:{_server_jars(folder)}/*"
    java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", path]
    java.append("--add-opens=java.base/java.lang=ALL-UNNAMED")
    mains = {f"org.apache.hadoop.{name}": ready for name, ready in DAEMONS.items()}
    subprocess.run([*java, next(iter(mains)), "-format"], env=env, check=True)
    with ExitStack() as stack:
        for main, ready in mains.items():
            here = folder / main.rpartition(".")[2]
            stack.enter_context(servers.running([*java, main], here, env, ready))
        yield env


def _write_settings(file, folder):
    settings = {name: f"127.0.0.1:{servers.free_port()}" for name in ("fs.defaultFS", *PORTS)}
    settings["fs.defaultFS"] = f"hdfs://{settings['fs.defaultFS']}"
    settings |= {
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        "yarn.nodemanager.log-dirs": folder / "logs",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
    }
    for name in ("core", "hdfs", "yarn"):
        write_site(file.with_name(f"{name}-site.xml"), settings)


def write_site(file, settings):
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    file.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(file)


def _server_jars(folder):
    """Spark fetches them, as it does Delta's."""
    (client,) = servers.BIN.parent.glob("jars/hadoop-client-api-*.jar")
    packages = ",".join(PACKAGES).format(version=client.stem.rpartition("-")[2])
    (folder / "empty.py").touch()
    command = [servers.BIN / "spark-submit", f"--conf=spark.jars.ivy={folder}/ivy"]
    command += ["--packages", packages, folder / "empty.py"]
    subprocess.run(command, env=servers.environment(sys.executable), check=True)
    return folder / "ivy/jars"
