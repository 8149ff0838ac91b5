---
name: records
description: The other Spark blocks, but for the one that writes
modules: [shop.py]
---
- {block: get_spark_context, name: context}
- {block: spark_readfile, name: sales, args: {filename: sales.txt}, inputs: {spark_context: context}}
- {block: spark_readfile, name: stock, args: {filename: stock.txt}}
- {block: spark_text_to_words, name: sold, args: {lowercase: true}, inputs: {data: sales}}
- {block: spark_flatMap, name: held, args: {func: words}, inputs: {data: stock}}
- {block: spark_repartition, name: spread, args: {numPartitions: 2}, inputs: {data: sold}}
- {block: spark_sample, name: some, args: {fraction: 0.6, seed: 7}, inputs: {data: spread}}
- {block: spark_intersection, name: both, inputs: {data1: sold, data2: held}}
- {block: spark_distinct, name: kinds, inputs: {data: some}}
- {block: spark_cartesian, name: crossed, inputs: {data1: both, data2: kinds}}
- {block: spark_takeSample, name: drawn, args: {num: 6, seed: 3}, inputs: {data: crossed}}
- {block: spark_mapPartitions, name: numbered, args: {func: numbered}, inputs: {data: drawn}}
- {block: spark_take, name: five, args: {num: 5}, inputs: {data: numbered}}
- {block: spark_pipe, name: shouted, args: {command: [tr, a-z, A-Z]}, inputs: {data: five}}

- {block: spark_takeOrdered, name: least, args: {num: 3}, inputs: {data: held}}
- {block: spark_reduce, name: greatest, args: {func: max}, inputs: {data: least}}
- {block: spark_count, name: lines, inputs: {data: stock}}
