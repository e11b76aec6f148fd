"""A multipart upload through boto3."""


def upload_in_parts(s3, where, pieces, **arguments):
    """Uploads `pieces`, a map of part numbers to bytes, and gives the reply to the completion.

    `where` has the Bucket and the Key. `arguments` are for the start of the upload.
    """
    upload = where | {"UploadId": s3.create_multipart_upload(**where, **arguments)["UploadId"]}
    # With SSE-C, each part must bring the client's key again.
    key = {name: value for name, value in arguments.items() if "Customer" in name}
    parts = [
        {"PartNumber": n, "ETag": s3.upload_part(**upload, **key, PartNumber=n, Body=piece)["ETag"]}
        for n, piece in pieces.items()
    ]
    return s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
