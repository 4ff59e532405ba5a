# What format version 3 added to the values, each unlike its default. Never change this file: users have stored its like.
deletionOrder: {mode: deny, secrets: true}
