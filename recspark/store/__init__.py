"""Write runs to the Delta result tables, and read them back."""
