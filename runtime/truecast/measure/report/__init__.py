"""One description of a report, shown in a terminal or as a page."""
