"""Vector arithmetic and binomial mathematics, shared by the engines and the drop watch."""
