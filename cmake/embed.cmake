# Writes OUTPUT, a source file that holds every file in FOLDER. Run it with `cmake -P`.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(name ${names})
  file(READ ${FOLDER}/${name} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "    {\"${name}\", \"${bytes}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"app/server/assets.hpp\"

std::span<const millrace::server::asset> millrace::server::all_assets() {
  static const asset all[] = {
${entries}  };
  return all;
}
")
