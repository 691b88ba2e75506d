"""The two labellers of Ludwig et al. (2016), on features of a parse and word vectors."""
