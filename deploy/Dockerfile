# Build from the root of the checkout. See docs/reference/cloud.md.
# Python and Beam must be of the versions that submit the job.
ARG PYTHON=3.11
ARG BEAM=2.79.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS worker
COPY . /tmp/recordmill
WORKDIR /tmp/recordmill
RUN pip install --no-cache-dir --constraint requirements.lock uv
RUN uv pip install --system --no-cache --compile-bytecode \
    --constraint requirements.lock --excludes deploy/without-tensorflow.txt ".[audio,aws,dicom,gcp,heic,text,video,xlsx]"
WORKDIR /
# Otherwise each worker would first make an environment of its own.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

FROM worker AS template
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY deploy/flex_template.py /opt/recordmill/flex_template.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/recordmill/flex_template.py
ENTRYPOINT ["/opt/google/dataflow/python_template_launcher"]
