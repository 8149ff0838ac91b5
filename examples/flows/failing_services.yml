---
name: failing_services
description: Errors by service, with a block and a function of one's own
modules: [log_blocks.py]
---
- block: readfile
  name: log
  args: {filename: service.log}

- block: at_level
  name: services
  args: {level: error}
  inputs: {lines: log.result}

- block: group_by_count
  name: counts
  inputs: {data: services.result}

- block: map_list
  name: sentences
  args: {func: sentence}
  inputs: {data: counts.result}

- block: print
  name: show
  inputs: {data: sentences.result}
