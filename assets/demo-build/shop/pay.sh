# Amounts are in cents.

fee() { echo $(($1 * 3 / 100)); }

charge() { echo $(($1 + $(fee "$1"))); }
