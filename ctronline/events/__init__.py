"""Events as arrays: their fields, timestamps, labels and buckets."""
