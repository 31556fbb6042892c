# Makes the man page, MANUAL, of docs/command.md, PAGE.

file(READ "${PAGE}" text)
string(REGEX REPLACE "^# [^\n]*\n"
    "# NAME\n\nsystolix - compile, run and export kernels written as recurrence equations\n\n# SYNOPSIS\n"
    text "${text}")
string(REGEX REPLACE "(# SYNOPSIS\n\n```[^`]*```\n)" "\\1\n# DESCRIPTION\n" text "${text}")
string(REPLACE "\n## " "\n# " text "${text}")
string(REPLACE "\n### " "\n## " text "${text}")
string(REGEX REPLACE "\\[([^]]*)\\]\\([^)]*\\)" "\\1" text "${text}")

# A terminal has no room for tables, so each row becomes a definition.
string(REGEX REPLACE "\n\\|[^\n]*\n\\|---[^\n]*" "" text "${text}")
string(REGEX REPLACE "\n\\| ([^|\n]*) \\| *\\|" "\n\n\\1" text "${text}")
string(REGEX REPLACE "\n\\| ([^|\n]*) \\| ([^\n]*) \\|" "\n\n\\1\n: \\2" text "${text}")

file(WRITE "${MANUAL}.md" "${text}\n# SEE ALSO\n\nThe pages named above are in share/doc/systolix/docs, "
    "under the installation's prefix. Start with tutorial.md.\n")
execute_process(COMMAND "${LOWDOWN}" -s -Tman --parse-no-metadata --out-no-smarty
    -M title=SYSTOLIX -M section=1 -M "source=Systolix ${VERSION}" -M "volume=User Commands"
    -o "${MANUAL}" "${MANUAL}.md"
    COMMAND_ERROR_IS_FATAL ANY)
