"""Alert rules and the dashboard, as pure functions. The chart's copies are generated from them."""
