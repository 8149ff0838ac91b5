---
name: wordcount
description: The commonest words of a text
params:
  input: harbour.txt
  top: 5
---
- block: readfile
  name: lines
  args:
    filename: ${input}

- block: map_list
  name: lowered
  args: {func: lower}
  inputs: {data: lines.result}

- block: split
  name: words
  inputs: {data: lowered.result}

- block: group_by_count
  name: counts
  inputs: {data: words.result}

- block: sort
  name: ranked
  args: {key: second, reverse: true}
  inputs: {data: counts.result}

- block: head
  name: top
  args:
    n: ${top}
  inputs: {data: ranked.result}

- block: print
  name: show
  inputs: {data: top.result}
