apiVersion: v2
name: truecast
description: Serves language models so that every successful answer matches its schema
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [llm, inference, json-schema, structured-output, tensorrt-llm, xgrammar]
