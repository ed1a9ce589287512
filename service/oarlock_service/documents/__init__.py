"""From a page's lines and regions to a document. These are plain functions: none runs a model or knows a request."""
