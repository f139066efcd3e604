"""The HTTP API. Each dialect turns its request into a Question and its Answers into a reply; `exchange` does the rest."""
