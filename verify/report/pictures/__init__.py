"""Pictures. `tile`, `lanes` and `kernel` work out what one shows, as the panels of `model`;
`terminal` and `svg` draw those."""
