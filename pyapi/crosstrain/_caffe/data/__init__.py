"""From the records in a job's files to blocks for the runner, and the tools that write them."""
