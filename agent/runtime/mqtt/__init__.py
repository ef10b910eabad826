"""The broker: the connection, its topics, and the messages on them."""
