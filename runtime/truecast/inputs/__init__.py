"""Reading what people give the commands: tables of rows, and folders of text, PDFs and images."""
