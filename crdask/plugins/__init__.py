"""Loading, hashing and shipping the code of users' own classes."""
