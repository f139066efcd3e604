"""What runs inside each of SGLang's schedulers."""
