"""Searches for layouts and barriers that make a spec's claims hold. `fix.fix_text` is the way in.

Nothing here is trusted: the search only proposes text, and the checker judges that text afresh.
"""
