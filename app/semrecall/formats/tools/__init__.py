"""The layouts of particular tools, one file a tool."""
