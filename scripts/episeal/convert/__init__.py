"""From a source of any format to a record, one part at a time: read, apply the ops, prove, and store."""
