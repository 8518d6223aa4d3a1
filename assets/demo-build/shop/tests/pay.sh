. ./pay.sh
[ "$(charge 1000)" = 1030 ]
