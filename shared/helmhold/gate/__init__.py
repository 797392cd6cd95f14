"""The admission webhook: it admits a request, or refuses it and opens a Hold.

`rules.py` decides on a request, and `verdict.py` on an attempt to destroy something. `gather.py` reads the facts that
they ask for, and `review.py` carries out their ruling in the words of `replies.py`.
"""
