"""Writes a batch's answers as a CSV file or a workbook for people to check."""
