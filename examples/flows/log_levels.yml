---
name: count_level
description: How many lines have a level
---
- block: filter
  name: matching
  args:
    contains: " ${level} "
  inputs: {data: $inputs.lines}

- block: count
  name: total
  inputs: {data: matching.result}
---
name: log_levels
description: Counts a log's errors and its warnings, with one sub-topology used twice
---
- block: readfile
  name: log
  args: {filename: service.log}

- topology: count_level
  name: errors
  args: {level: error}
  bind_in: {lines: log.result}
  bind_out: {result: total.result}

- topology: count_level
  name: warnings
  args: {level: warning}
  bind_in: {lines: log.result}
  bind_out: {result: total.result}
