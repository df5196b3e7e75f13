"""Images with boxes, masks or keypoints as a source."""
