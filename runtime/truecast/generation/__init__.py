"""Turns a Request into validated answers, whatever the HTTP dialect and the engine.

`planner` prepares a request with `prompt` and `constraint`, and `responder` passes its tokens through the stages in
`output`. Both take what they share with other requests from `scheduler`.
"""
