"""The labels that were paid for, which all datasets share."""
