"""Why a model won or lost: by item, by slice of users, and for one user. See docs/why.md."""
