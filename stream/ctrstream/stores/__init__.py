"""Where ads' states are kept between batches."""
