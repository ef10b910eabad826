"""The agent's end of deploy/relay, which forwards a radio's records from another machine."""
