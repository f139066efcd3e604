"""The engine on SGLang.

SGLang takes over the process that starts it: it replaces its signal handlers, sends it SIGQUIT after a fault, and kills
all of its children at the end. So the server never imports SGLang. It starts a driver in a process group of its own,
and the driver starts SGLang's schedulers, one for each GPU, with our plug-in in them.

    server (engine.py) <-> driver (driver.py) <-> schedulers (plugin/)

The driver stands where SGLang's tokenizer and detokenizer would, so a token passes through no further process.
"""
