"""The rarer calls of S3 and of `mc admin`.

A test that takes `server` runs on real MinIO too. All share one site and one MinIO.
"""
