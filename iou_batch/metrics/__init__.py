"""The scores. Each is a partial of one batch, a merge of partials, and a finish."""
