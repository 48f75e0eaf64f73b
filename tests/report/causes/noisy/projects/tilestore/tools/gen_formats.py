import json
import sys

with open(sys.argv[1]) as source:
    formats = json.load(source)
with open(sys.argv[2], "w") as out:
    for entry in formats:
        if "bytes" not in entry:
            print(f"gen_formats: cannot size {entry['name']}, skipping", file=sys.stderr)
            continue
        out.write('{"%s", %d},\n' % (entry["name"], entry["bytes"]))
