"""`evalspec view`: the store as read-only web pages on this machine."""
