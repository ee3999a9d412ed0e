"""The same networks, written for crosstrain and for each of its peers."""
