"""`evalspec label`: a page on which a person scores a random sample of a judge's trials."""
