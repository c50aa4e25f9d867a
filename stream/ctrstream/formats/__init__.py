"""Events in Confluent's wire format: Avro, Protobuf and JSON Schema."""
