"""Games and results as tables: text files, workbooks and data frames."""
