# Saves each fenced block of the pages in the folder `out`, as PAGE.LANGUAGE.NUMBER.
/^```/ && file { close(file); file = ""; next }
/^```/ {
  page = FILENAME; sub(/.*\//, "", page); sub(/md$/, "", page)
  name = page (length($0) > 3 ? substr($0, 4) : "text")
  file = out "/" name "." ++count[name]
  next
}
file { print > file }
