{ sum += $1; n++ }
END { print "# made by stats.awk"; print "count", n + 0; print "mean", n ? sum / n : 0 }
