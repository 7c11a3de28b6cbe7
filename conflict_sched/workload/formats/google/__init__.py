"""Google's traces of 2011 and 2019."""
