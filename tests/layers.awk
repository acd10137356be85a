# Checks the includes of the files that it is given against the rows in the file `table`.

function fail(message) {
  print message
  failed = 1
}

function read_row(line,    column, words, count, i, layer, other) {
  split(line, column, "|")
  layer = column[1]
  gsub(/ /, "", layer)
  if (layer in layers && layer != latest) fail(table ": keep the rows of " layer " together")
  layers[latest = layer]
  may_use[layer, layer]
  count = split(column[2], words, " ")
  for (i = 1; i <= count; i++) owner[words[i]] = layer
  count = split(column[3], words, " ")
  for (i = 1; i <= count; i++) {
    if (words[i] ~ /^</) {
      libraries[words[i]]
      may_use[layer, words[i]]
    } else if (words[i] in layers) {
      for (other in layers)
        if ((words[i], other) in may_use) may_use[layer, other]
    } else {
      fail(table ": " layer " uses " words[i] ", which no earlier row defines")
    }
  }
}

# The layer of a file or the library of a header, or "" if the table has none.
function layer_of(path,    stem, folder, library) {
  if (!(path in files)) {
    for (library in libraries)
      if (index(path, substr(library, 2, length(library) - 2)) == 1) return library
    return ""
  }
  stem = folder = path
  sub(/\.[a-z]*$/, "", stem)
  sub(/[^\/]*$/, "", folder)
  return stem in owner ? owner[stem] : folder in owner ? owner[folder] : ""
}

# Visits all that `path` includes, on behalf of the layer `origin`. `chain` says how it got there.
function follow(origin, path, chain,    i, header, layer) {
  for (i = 1; i <= include_count[path]; i++) {
    header = includes[path, i]
    if (header in seen) continue
    seen[header]
    layer = layer_of(header)
    if (layer != "" && !((origin, layer) in may_use))
      fail(chain " -> " header ": " origin " may not use " layer)
    else
      follow(origin, header, chain " -> " header)
  }
}

BEGIN {
  while ((getline line < table) > 0)
    if (line !~ /^(#|$)/) read_row(line)
  for (i = 1; i < ARGC; i++) files[ARGV[i]]
}

/^[ \t]*#[ \t]*include/ {
  header = match($0, /["<][^">]*/) ? substr($0, RSTART + 1, RLENGTH - 1) : ""
  is_library = substr($0, RSTART, 1) == "<"
  if (("include/" header) in files) header = "include/" header
  if (header in files || (is_library && header !~ /(^|\/)\.\.?\//))
    includes[FILENAME, ++include_count[FILENAME]] = header
  else
    fail(FILENAME ":" FNR ": include a checked file, by its path from the top of the project")
}

END {
  for (i = 1; i < ARGC; i++) {
    split("", seen)
    if (layer_of(ARGV[i]) == "")
      fail(ARGV[i] ": no row of the table has this folder")
    else
      follow(layer_of(ARGV[i]), ARGV[i], ARGV[i])
  }
  exit failed
}
