"""Running costly or fragile functions in processes of their own, within limits on time and memory."""
