"""Tables as text files, workbooks and data frames, whatever they hold."""
