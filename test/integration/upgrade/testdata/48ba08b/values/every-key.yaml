# What format version 4 added to the values, each unlike its default. Never change this file: users have stored its like.
protection: {selector: {matchExpressions: [{key: tier, operator: In, values: [gold]}]}}
rules:
  cluster-api: {anyController: false, restoreWhenAdding: [example.com/mine]}
backfill: {patchesPerSecond: 5}
