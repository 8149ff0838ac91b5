---
name: pairs
description: The Spark blocks that work by key, gathered so that one action prints them
modules: [lb.blocks.spark, shop.py]
---
- {block: spark_readfile, name: sales, args: {filename: sales.txt}}
- {block: spark_readfile, name: stock, args: {filename: stock.txt}}
- {block: spark_map, name: sold, args: {func: sale}, inputs: {data: sales}}
- {block: spark_map, name: held, args: {func: sale}, inputs: {data: stock}}
- {block: spark_filter, name: large, args: {func: is_large}, inputs: {data: sold}}
- {block: spark_add, name: totals, inputs: {data: large}}
- {block: spark_reduceByKey, name: most, args: {func: max}, inputs: {data: sold}}
- {block: spark_join, name: joined, inputs: {data1: totals, data2: held}}
- {block: spark_cogroup, name: sides, inputs: {data1: most, data2: held}}
- {block: spark_groupByKey, name: groups, inputs: {data: sold}}
- block: spark_aggregateByKey
  name: lists
  args: {zeroValue: [], seqFunc: noted, combFunc: merged}
  inputs: {data: sold}
- {block: spark_union, name: a, inputs: {data1: joined, data2: sides}}
- {block: spark_union, name: b, inputs: {data1: groups, data2: lists}}
- {block: spark_union, name: all, inputs: {data1: a, data2: b}}
- {block: spark_coalesce, name: fewer, args: {numPartitions: 2}, inputs: {data: all}}
- {block: spark_collect, name: collected, inputs: {data: fewer}}
- {block: show_console, name: show, inputs: {data: collected}}

- {block: spark_swap, name: swapped, inputs: {data: held}}
- {block: spark_sortByKey, name: ranked, args: {ascending: false}, inputs: {data: swapped}}
- {block: spark_first, name: top, inputs: {data: ranked}}
- {block: spark_countByKey, name: how often, inputs: {data: sold}}
- {block: spark_foreach, name: checked, args: {func: check}, inputs: {data: held}}
